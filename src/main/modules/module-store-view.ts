import { asVerityError, messageOf, requireInteger, VerityError } from "../../shared/errors.js";
import { checkKey, checkListing } from "../../shared/modules/store/limits.js";
import type { EntryPage, SnapshotReader } from "../../shared/modules/store/snapshot.js";
import type { KeyPage } from "../../shared/modules/store/types.js";
import { skippedBy } from "./plan-next-action.js";
import type { StoreStatus } from "./status.js";

const PAGE_KEYS = 1000;
const MAX_PAGE_KEYS = 10_000;

/** Reads that all see one commit of a module's store, whatever the module does meanwhile. */
export interface ModuleView {
  /** Where the module stood at that commit. */
  readonly status: StoreStatus;
  /** The value, or `undefined` if the key is not set. */
  get(key: string): Promise<Uint8Array | undefined>;
  /** The keys that start with `prefix`, in the order of their UTF-8 bytes: all, or one page. */
  listKeys(prefix?: string, page?: KeyPage): Promise<string[]>;
  /** A page of those keys with their values: 1,000 unless `limit` says otherwise, up to 10,000. */
  listEntries(prefix?: string, page?: KeyPage): Promise<EntryPage>;
  /** Lets the store reuse its old pages, and be compacted or purged. */
  close(): Promise<void>;
}

export async function viewOf(
  name: string,
  snapshot: SnapshotReader,
  onClose: () => void,
): Promise<ModuleView> {
  let closing: Promise<void> | undefined;

  async function read<T>(checkArguments: () => void, work: () => T | Promise<T>): Promise<T> {
    if (closing) throw new VerityError("CLOSED", "the view is closed");
    try {
      checkArguments();
    } catch (error) {
      throw new VerityError("INVALID_ARGUMENT", messageOf(error), { cause: error });
    }
    try {
      return await work();
    } catch (error) {
      throw asVerityError(error, "IO_ERROR", `cannot read the store of module ${name}`);
    }
  }

  async function close(): Promise<void> {
    onClose();
    await snapshot.close();
  }

  const { cursor, usedBytes, lostWrites, error = lostWrites?.cause } = await snapshot.summary();
  return {
    status: {
      name,
      cursor: cursor?.block,
      finalized: cursor?.finalized,
      usedBytes,
      error,
      ...skippedBy(cursor),
    },
    get: (key) =>
      read(
        () => checkKey(key),
        () => snapshot.get(key),
      ),
    listKeys: (prefix = "", page = {}) =>
      read(
        () => checkListing(prefix, page),
        () => snapshot.listKeys(prefix, page),
      ),
    listEntries: (prefix = "", { after, limit = PAGE_KEYS } = {}) =>
      read(
        () =>
          checkListing(prefix, { after, limit: requireInteger("limit", limit, 1, MAX_PAGE_KEYS) }),
        () => snapshot.listEntries(prefix, after, limit),
      ),
    close: () => {
      closing ??= close();
      return closing;
    },
  };
}
