{{ install_snapshot "1" }}
