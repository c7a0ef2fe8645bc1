/* A new connector is a line in the list at the end, and its keys. */
#include "base/buffer.h"
#include "lang/workspace/connector.h"

#define TEXT(name, help)                                                                           \
    { name, AS_TEXT, help }
#define NEEDED(name, help)                                                                         \
    { name, AS_TEXT, help, .is_required = true }
#define CHOICE(name, help, values)                                                                 \
    { name, AS_TEXT, help, .choices = (values) }
#define CONNECTION_KEY TEXT("connection", "The id of a saved connection, in place of the address")
#define SERVER_KEYS                                                                                \
    CONNECTION_KEY, TEXT("url", "The whole address, in place of host and port"),                   \
        NEEDED("host", "The server"), TEXT("port", "Its port"),                                    \
        NEEDED("database", "The database"), TEXT("password", "Best written as ${NAME}"),           \
        TEXT("timezone", "No effect"), {                                                           \
        "ssl", AS_SWITCH, "Whether to insist on TLS"                                               \
    }
#define CLUSTER_KEYS                                                                               \
    CHOICE("deploymentMode", "No effect", "standalone|master-slave"), {                            \
        "masterSlaveAddress", AS_LIST, "No effect"                                                 \
    }

static const Key POSTGRES_KEYS[] = {
    SERVER_KEYS,
    TEXT("user|username", "Who logs in"),
    TEXT("schema", "Where bare table names are looked for, or created"),
    TEXT("extParams", "Parameters of the address, as a=1&b=2"),
    TEXT("sslmode", "As libpq has it"),
    CHOICE("logPluginName", "No effect: it is always pgoutput",
           "pgoutput|wal2json|wal2json_streaming|wal2json_rds|wal2json_rds_streaming|decoderbufs|"
           "walminer|physical"),
    TEXT("globalPublicationName", "No effect"),
    {"partPublication", AS_SWITCH, "No effect"},
    CLUSTER_KEYS,
    TEXT("slot_limit", "Drop the slot, and copy again, rather than retain more log"),
    TEXT("volume_size", "The size of the disk that holds the log"),
    {0},
};

static const Parameter POSTGRES_PARAMETERS[] = {
    {"sslmode|sslrootcert|sslcert|sslkey|sslpassword|sslcrl|sslsni|channel_binding|gssencmode|"
     "options|application_name|connect_timeout|target_session_attrs|keepalives|keepalives_idle|"
     "keepalives_interval|keepalives_count|tcp_user_timeout|hostaddr"},
    {"ssl=true", "sslmode=require"},
    {"ssl=false", ""},
    {0},
};

static const Key MYSQL_KEYS[] = {
    SERVER_KEYS,
    NEEDED("username|user", "Who logs in"),
    TEXT("addtionalString|additionalString|extParams", "Parameters of the address, as a=1&b=2"),
    CLUSTER_KEYS,
    {0},
};

static const Parameter MY_PARAMETERS[] = {
    {"ssl-mode|ssl-ca|ssl-cert|ssl-key"},
    {"sslMode", "ssl-mode"},
    {"ssl=true|useSSL=true|requireSSL=true", "ssl-mode=REQUIRED"},
    {"verifyServerCertificate=true", "ssl-mode=VERIFY_IDENTITY"},
    {"ssl=false|useSSL=false|requireSSL=false|verifyServerCertificate=false|"
     "allowPublicKeyRetrieval|useUnicode|characterEncoding",
     ""},
    {0},
};

static const Key CLICKHOUSE_KEYS[] = {
    SERVER_KEYS,
    TEXT("user|username", "Who logs in"),
    TEXT("extParams", "Parameters of the address, as a=1&b=2"),
    {0},
};

static const Parameter CLICKHOUSE_PARAMETERS[] = {
    {"ca_file"}, {"sslrootcert", "ca_file"}, {"ssl=true", "+https"}, {"ssl=false", ""}, {0},
};

static const Key SQLITE_KEYS[] = {
    CONNECTION_KEY,
    TEXT("url", "sqlite:PATH, in place of path"),
    NEEDED("path", "The file"),
    {0},
};

static const Key CSV_KEYS[] = {
    NEEDED("filePathString|path", "The file, or a pattern such as *.csv.gz"),
    CHOICE("protocol", "Only local can be run here", "local|ftp|sftp|smb|s3fs|oss"),
    TEXT("table|modelName", "The name of its table (default: from tables, or the source's id)"),
    TEXT("encoding", "Such as UTF-8 or Windows-1251 (default: detected)"),
    {0},
};

static const Key WEBHOOK_KEYS[] = {CONNECTION_KEY, NEEDED("url", "Where to post"), {0}};

static const Key BIGQUERY_KEYS[] = {
    CONNECTION_KEY,
    TEXT("url", "The whole address, in place of serviceAccount and tableSet"),
    NEEDED("serviceAccount", "The key's JSON, best written as ${NAME}, or the path of its file"),
    NEEDED("tableSet", "The dataset, or project.dataset"),
    {0},
};

static const Key ICEBERG_KEYS[] = {
    CONNECTION_KEY,
    TEXT("url", "The whole address, in place of path"),
    NEEDED("path", "The folder of the tables"),
    {0},
};

static const Key KAFKA_KEYS[] = {
    NEEDED("nameSrvAddr", "The brokers"),
    TEXT("mqTopicString", "The topics"),
    TEXT("mqUsername", "Who logs in"),
    TEXT("mqPassword", "Best written as ${NAME}"),
    {0},
};

static const Key KAFKA_ENHANCED_KEYS[] = {
    NEEDED("clusterURI", "The brokers"),
    CHOICE("schemaMode", "The form of a message",
           "STANDARD|STANDARD_JSON|ORIGINAL|CANAL|DEBEZIUM|FLINK_CDC|CUSTOM"),
    {"useSasl", AS_SWITCH, "Whether to log in"},
    {0},
};

static const Key MONGODB_KEYS[] = {
    {"isUri", AS_SWITCH, "Whether uri is given, in place of host and database"},
    TEXT("uri", "The whole address"),
    TEXT("host", "The server"),
    TEXT("database", "The database"),
    {"ssl", AS_SWITCH, "Whether to insist on TLS"},
    {0},
};

const Connector connectors[] = {
    {"postgres", "cdc|snapshot", POSTGRES_KEYS, "postgres_source", "postgres_sink",
     address_of_server, POSTGRES_PARAMETERS, "public"},
    {"mysql", "cdc|snapshot", MYSQL_KEYS, "mysql_source", "mysql_sink", address_of_server,
     MY_PARAMETERS},
    {"mariadb", "cdc|snapshot", MYSQL_KEYS, "mysql_source", "mysql_sink", address_of_server,
     MY_PARAMETERS},
    {"clickhouse", "snapshot", CLICKHOUSE_KEYS, NULL, "clickhouse_sink", address_of_server,
     CLICKHOUSE_PARAMETERS},
    {"bigquery", NULL, BIGQUERY_KEYS, NULL, "bigquery_sink", address_of_bigquery},
    {"iceberg", NULL, ICEBERG_KEYS, NULL, "iceberg_sink", address_of_path},
    {"sqlite", NULL, SQLITE_KEYS, NULL, "sqlite_sink", address_of_path},
    {"csv", "cdc|snapshot|file", CSV_KEYS, "csv", NULL, address_of_files, .is_one_table = true},
    {"webhook", NULL, WEBHOOK_KEYS, NULL, "webhook_push", address_of_webhook, .is_for_push = true},
    {"stdout", NULL, NULL, NULL, "jsonl_sink", address_of_stdout},
    /* These are only validated. */
    {"kafka", "stream", KAFKA_KEYS},
    {"kafka_enhanced", "stream", KAFKA_ENHANCED_KEYS},
    {"mongodb", "cdc|snapshot", MONGODB_KEYS},
    {0},
};

const char *connector_list(Arena *arena, bool to_read) {
    Buffer names = {0};
    for (const Connector *connector = connectors; connector->name != NULL; connector++)
        if (to_read ? connector->reader != NULL : connector->writer && !connector->is_for_push)
            buffer_item(&names, ", ", "%s", connector->name);
    return buffer_finish(&names, arena);
}

bool connector_takes_option(const Driver *driver, const char *key) {
    /* These come from elsewhere in the workspace. */
    return driver != NULL && option_find(driver->options, key) != NULL &&
           !form_is_choice("topic|format", key);
}

const Option *connector_options(Arena *arena, const Connector *connector) {
    const Driver *drivers[] = {loader_driver(connector->reader), loader_driver(connector->writer)};
    Option *taken = NULL;
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(drivers); i++)
        for (const Option *option = drivers[i] ? drivers[i]->options : NULL; option && option->name;
             option++)
            if (connector_takes_option(drivers[i], option->name))
                ARENA_PUSH(arena, taken, count, *option);
    ARENA_PUSH(arena, taken, count, (Option){0});
    return taken;
}
