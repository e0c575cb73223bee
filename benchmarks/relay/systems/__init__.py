"""How the harness installs, starts and reads each system."""
