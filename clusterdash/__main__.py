from clusterdash.cli.main import main

main()
