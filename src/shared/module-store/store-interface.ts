/** Which part of a list of keys to return. */
export interface KeyPage {
  /** Starts after this key, such as the last one of the page before. */
  readonly after?: string | undefined;
  /** The most keys to return. */
  readonly limit?: number | undefined;
}

/** A module's keys, as one transaction sees them. Every method throws `HostError` on failure. */
export interface LocalStore {
  /** A copy of the value, or `undefined` if the key is not set. */
  get(key: string): Uint8Array | undefined;
  /** Stores a copy of `value`. A key is 1 to 1,978 bytes of UTF-8, a value at most 64 MiB. */
  set(key: string, value: Uint8Array): void;
  /** Does nothing if the key is not set. */
  delete(key: string): void;
  /** The keys that start with `prefix`, in the order of their UTF-8 bytes: all, or one page. */
  listKeys(prefix?: string, page?: KeyPage): string[];
}
