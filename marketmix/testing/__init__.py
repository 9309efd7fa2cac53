"""The conformance kit: test a plugin against its contract, in one call or through pytest."""

from marketmix.testing._kit import check, pytest_parameters
from marketmix.testing._report import Conformance, Finding

__all__ = ["Conformance", "Finding", "check", "pytest_parameters"]
