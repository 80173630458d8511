from mlkd.cli.main import main

main()
