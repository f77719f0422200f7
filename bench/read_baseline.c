/* The lower bound for an export: runs statements and discards their rows, with no snapshot, ordering,
 * decoding or output. STATEMENTS is a file with one per line. Prints the row count of each, in order.
 *
 *     read_baseline SOCKET DATABASE CONNECTIONS STATEMENTS
 */
#include <mysql.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

constexpr int MAX_CONNECTION_COUNT = 1024;
constexpr int MAX_STATEMENT_COUNT = 65'536;

/* Shared by all readers. Each executes the statement at `next_index`, and sets its row count. */
typedef struct {
    const char *socket, *database;
    char *statements[MAX_STATEMENT_COUNT];
    long long row_counts[MAX_STATEMENT_COUNT];
    size_t statement_count;
    atomic_size_t next_index;
} BaselineJob;

[[noreturn]] static void exit_with_error(const char *message) {
    fprintf(stderr, "read_baseline: %s\n", message);
    _Exit(EXIT_FAILURE);
}

static MYSQL *open_connection(const BaselineJob *job) {
    MYSQL *connection = mysql_init(nullptr);
    if (!connection)
        exit_with_error("out of memory");
    mysql_options(connection, MYSQL_SET_CHARSET_NAME, "utf8mb4");
    if (!mysql_real_connect(connection, "localhost", "root", "", job->database, 0, job->socket, 0))
        exit_with_error(mysql_error(connection));
    return connection;
}

/* Uses a prepared statement, because the binary protocol avoids number formatting on the server. */
static long long count_result_rows(MYSQL_STMT *statement, const char *sql) {
    if (mariadb_stmt_execute_direct(statement, sql, strlen(sql)))
        exit_with_error(mysql_stmt_error(statement));
    long long row_count = 0;
    int status;
    while ((status = mysql_stmt_fetch(statement)) == 0)
        row_count++;
    if (status != MYSQL_NO_DATA)
        exit_with_error(mysql_stmt_error(statement));
    return row_count;
}

static void *run_reader(void *argument) {
    BaselineJob *job = argument;
    MYSQL *connection = open_connection(job);
    for (size_t i = job->next_index++; i < job->statement_count; i = job->next_index++) {
        MYSQL_STMT *statement = mysql_stmt_init(connection);
        job->row_counts[i] = count_result_rows(statement, job->statements[i]);
        mysql_stmt_close(statement);
    }
    mysql_close(connection);
    return nullptr;
}

static void read_statements(BaselineJob *job, const char *path) {
    FILE *file = fopen(path, "r");
    if (!file)
        exit_with_error("cannot open the STATEMENTS file");
    while (getline(&job->statements[job->statement_count], &(size_t){}, file) > 0)
        if (++job->statement_count == MAX_STATEMENT_COUNT)
            exit_with_error("the STATEMENTS file must have fewer than 65536 lines");
    fclose(file);
}

int main(int argc, char **argv) {
    long connection_count = argc == 5 ? strtol(argv[3], nullptr, 10) : 0;
    if (connection_count < 1 || connection_count > MAX_CONNECTION_COUNT)
        exit_with_error("usage: read_baseline SOCKET DATABASE CONNECTIONS STATEMENTS");
    static BaselineJob job;
    job.socket = argv[1];
    job.database = argv[2];
    read_statements(&job, argv[4]);
    if ((size_t)connection_count > job.statement_count)
        connection_count = (long)job.statement_count;

    mysql_library_init(0, nullptr, nullptr);
    pthread_t readers[MAX_CONNECTION_COUNT];
    for (long i = 0; i < connection_count; i++)
        if (pthread_create(&readers[i], nullptr, run_reader, &job))
            exit_with_error("cannot start a thread");
    for (long i = 0; i < connection_count; i++)
        pthread_join(readers[i], nullptr);
    for (size_t i = 0; i < job.statement_count; i++)
        printf("%lld\n", job.row_counts[i]);
    return EXIT_SUCCESS;
}
