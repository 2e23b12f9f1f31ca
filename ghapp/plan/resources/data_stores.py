"""Well-known resource types whose destruction loses data."""

_TYPES = {
    "database": """
        aws_db_instance aws_rds_cluster aws_rds_global_cluster aws_dynamodb_table aws_docdb_cluster aws_neptune_cluster
        aws_redshift_cluster aws_redshiftserverless_namespace aws_elasticache_cluster aws_elasticache_replication_group
        aws_memorydb_cluster aws_opensearch_domain aws_elasticsearch_domain aws_timestreamwrite_table
        aws_keyspaces_table azurerm_mssql_server azurerm_mssql_database azurerm_mssql_managed_instance
        azurerm_postgresql_flexible_server azurerm_postgresql_flexible_server_database azurerm_postgresql_server
        azurerm_mysql_flexible_server azurerm_mysql_flexible_database azurerm_cosmosdb_account
        azurerm_cosmosdb_sql_database azurerm_cosmosdb_sql_container azurerm_redis_cache google_sql_database_instance
        google_sql_database google_spanner_instance google_spanner_database google_bigtable_instance
        google_bigtable_table google_bigquery_dataset google_bigquery_table google_firestore_database
        google_alloydb_cluster google_redis_instance postgresql_database mysql_database""",
    "bucket": """
        aws_s3_bucket aws_s3_directory_bucket aws_glacier_vault azurerm_storage_account azurerm_storage_container
        google_storage_bucket""",
    "disk": """
        aws_ebs_volume aws_efs_file_system aws_fsx_lustre_file_system aws_fsx_windows_file_system
        aws_fsx_ontap_file_system azurerm_managed_disk azurerm_storage_share azurerm_netapp_volume google_compute_disk
        google_compute_region_disk google_filestore_instance kubernetes_persistent_volume
        kubernetes_persistent_volume_v1 kubernetes_persistent_volume_claim kubernetes_persistent_volume_claim_v1""",
    "key": """
        aws_kms_key aws_kms_external_key aws_kms_replica_key azurerm_key_vault azurerm_key_vault_key
        google_kms_crypto_key google_kms_crypto_key_version""",
    "secret": "aws_secretsmanager_secret google_secret_manager_secret",
    "backup": "aws_backup_vault aws_db_snapshot aws_ebs_snapshot azurerm_recovery_services_vault",
    "registry": "aws_ecr_repository azurerm_container_registry google_artifact_registry_repository",
    "stream": "aws_kinesis_stream aws_msk_cluster azurerm_eventhub",
    "directory of users": "aws_cognito_user_pool",
}

DATA_STORES = {name: kind for kind, names in _TYPES.items() for name in names.split()}
