{{ install_snapshot "3" }}
