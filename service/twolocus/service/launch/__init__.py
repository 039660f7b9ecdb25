"""Starting and watching the processes of the service."""
