from chronograph.cli import main

main()
