from causalfair.cli import main

main()
