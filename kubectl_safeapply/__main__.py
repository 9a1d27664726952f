from kubectl_safeapply.cli.main import main

main()
