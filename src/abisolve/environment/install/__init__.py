"""The `Installer`, and the transaction that makes each install all or nothing."""
