"""``python -m bayesband``."""

from bayesband.cli import main

if __name__ == "__main__":
    main()
