from freshbench.cli import main

main()
