from labwatt.cli.main import main

main()
