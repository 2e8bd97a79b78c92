import pg from "pg";

const READ_COMMITTED = "set transaction_isolation = 'read committed'";

/**
 * Runs one statement as `read committed`, whatever the server's default. The setting travels in the statement's own
 * packet and transaction, so it passes through PgBouncer, and a replica that freezes holds no lock.
 */
export function queryReadCommitted(client: pg.PoolClient, config: pg.QueryConfig) {
  const { text, values = [], ...options } = config;
  if (values.length === 0) return client.query({ ...options, text: `${READ_COMMITTED}; ${text}` });
  return new Promise<pg.QueryResult>((resolve, reject) => {
    const query = new pg.Query(text, values, (error, result) => (error ? reject(error) : resolve(result)));
    const submit = query.submit.bind(query);
    query.submit = (connection) => {
      connection.stream.cork();
      try {
        connection.parse({ name: "", text: READ_COMMITTED, types: [] }, true);
        connection.bind({}, true);
        connection.execute({}, true);
        return submit(connection);
      } finally {
        connection.stream.uncork();
      }
    };
    client.query(Object.assign(query, options));
  });
}
