<!-- Muster's settings for its embedded ClickHouse. This file is rewritten at
     every start; add your own in config.d/. -->
<clickhouse>
    <timezone>UTC</timezone>
    <users_config>users.xml</users_config>
    <logger>
        <console>1</console>
    </logger>

    <!-- The engine makes this database a view of the file system, whose
         tables have no UUID. Naming another leaves "default" an ordinary one. -->
    <default_database>_startup</default_database>

    <!-- The engine's defaults suit a one-off command. These are a server's. -->
    <background_pool_size>16</background_pool_size>
    <background_common_pool_size>8</background_common_pool_size>
    <background_schedule_pool_size>32</background_schedule_pool_size>
    <background_distributed_schedule_pool_size>4</background_distributed_schedule_pool_size>

    <!-- Where BACKUP ... TO File('name') writes: next to the data directory. -->
    <backups>
        <allowed_path>../backups</allowed_path>
    </backups>

    <!-- The engine ignores a write that fails, so it must stop writing before the disk is full. -->
    <storage_configuration>
        <disks>
            <default>
                <keep_free_space_bytes>268435456</keep_free_space_bytes>
            </default>
        </disks>
    </storage_configuration>

    <!-- The rest of the memory is for the runner's cache and Postgres. -->
    <max_server_memory_usage_to_ram_ratio>0.6</max_server_memory_usage_to_ram_ratio>
</clickhouse>
