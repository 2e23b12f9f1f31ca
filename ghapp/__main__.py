from ghapp.cli import main

main(prog_name="planpost")
