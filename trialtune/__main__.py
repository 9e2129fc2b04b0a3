from trialtune.cli import main

main()
