from distfair.cli import main

main()
