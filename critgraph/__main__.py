from critgraph.cli import main

main()
