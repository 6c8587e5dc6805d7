"""What every package needs from this machine: temporary files, interrupts, HTTP and shipped files."""
