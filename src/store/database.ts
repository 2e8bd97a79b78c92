export interface Queryable {
  /**
   * Parameters are strings, numbers, booleans, null, Dates, Buffers (`bytea`) and arrays of strings.
   * In rows `bytea` is a Buffer, `timestamptz` a Date, `bigint` a number, and `json` and `jsonb` are parsed.
   */
  query<Row = Record<string, unknown>>(sql: string, parameters?: readonly unknown[]): Promise<Row[]>;
}

export interface Database extends Queryable {
  /** No flood of reads can use up these connections, so a live replica never looks dead or stalls its runs. */
  reserved?: Queryable;
  /** Use transactions for rare work only: a replica that freezes inside one holds its locks until the server times it out. */
  transaction<Result>(work: (transaction: Queryable) => Promise<Result>): Promise<Result>;
  close(): Promise<void>;
}

/** The server could not be reached, or went away. A write that got this may have been committed all the same. */
export class DatabaseUnavailable extends Error {
  override readonly name = "DatabaseUnavailable";
}
