"""`python -m marketmix`."""

from marketmix._cli import main

if __name__ == "__main__":
    main(prog_name="marketmix")
