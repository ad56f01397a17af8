<clickhouse>
    <profiles>
        <default>
            <!-- As keep_free_space_bytes in config.xml. -->
            <min_free_disk_space_for_temporary_data>268435456</min_free_disk_space_for_temporary_data>
        </default>
        <startup>
            <max_sessions_for_user>1</max_sessions_for_user>
        </startup>
    </profiles>
    <users>
        <!-- The start-up query logs in as default, with no password. It never
             ends, so it keeps the one session that this user may have. -->
        <default>
            <no_password/>
            <profile>startup</profile>
            <grants>
                <query>GRANT SYSTEM LISTEN ON *.*</query>
            </grants>
        </default>
        <muster>
            <password_sha256_hex>PASSWORD_DIGEST</password_sha256_hex>
            <profile>default</profile>
            <default_database>default</default_database>
        </muster>
    </users>
</clickhouse>
