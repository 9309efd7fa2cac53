import pytest

import marketmix as mm


@pytest.fixture
def read(tmp_path):
    """Reads text or bytes as a file: `read("y,a,b\\n1,2,3", exclude="a")`."""

    def read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return mm.read_forecasts(path, **options)

    return read


@pytest.fixture
def refusal(read):
    """The message with which a file is refused."""

    def refusal(content, **options):
        with pytest.raises(mm.MarketmixError) as caught:
            read(content, **options)
        return str(caught.value)

    return refusal
