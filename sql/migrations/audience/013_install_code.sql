{{ install_snapshot "2" }}
