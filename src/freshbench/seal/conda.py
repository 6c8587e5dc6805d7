# forward
# ruff: noqa
from freshbench.ecosystems.toolchain import main

if __name__ == "__main__":
    main()
