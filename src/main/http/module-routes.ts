import { randomUUID } from "node:crypto";
import { type Context, Hono } from "hono";
import { LRUCache } from "lru-cache";
import type { Modules, ModuleView, SlotRange, StoredModule } from "../../index.js";
import { ignore } from "../../shared/async/promises.js";
import { hasCode, messageOf, requireInteger, VerityError } from "../../shared/errors.js";
import { showValue, VALUE_FORMATS } from "../../shared/modules/store/display-value.js";
import { limitInFlight, type NodeEnv } from "./response-limit.js";

/** Together these two stay under the library's limit on views. */
const MAX_RESPONSES = 8;
const MAX_HELD_VIEWS = 16;
/** A held view keeps its store from reusing pages, so a walk has this long between pages. */
const VIEW_TTL_MS = 30_000;

const PAGE_KEYS = 100;
const MAX_PAGE_KEYS = 1000;

interface Page {
  readonly items: object;
  readonly next: string | undefined;
}

function pageOf(c: Context): { prefix: string; after: string | undefined; limit: number } {
  const { prefix = "", after, limit = PAGE_KEYS } = c.req.query();
  return { prefix, after, limit: requireInteger("limit", Number(limit), 1, MAX_PAGE_KEYS) };
}

function entryOf(c: Context, key: string, bytes: Uint8Array): object {
  const format = VALUE_FORMATS.find((known) => known === (c.req.query("as") ?? "auto"));
  try {
    if (!format) throw new Error(`as must be one of ${VALUE_FORMATS.join(", ")}`);
    return { key, ...showValue(key, bytes, format) };
  } catch (error) {
    throw new VerityError("INVALID_ARGUMENT", messageOf(error));
  }
}

const rangeJson = ({ fromSlot, toSlot }: SlotRange): object => ({
  from_slot: fromSlot,
  to_slot: toSlot,
});

/** Errors contain stacks and file paths, so the response says only whether there is one. */
function statusOf(modules: Modules, stored: Omit<StoredModule, "fileBytes">): object {
  const loaded = modules.list().find(({ name }) => name === stored.name);
  return {
    name: stored.name,
    state: loaded?.state ?? "unloaded",
    cursor: stored.cursor,
    finalized: stored.finalized,
    lag_slots: loaded?.lagSlots,
    used_bytes: stored.usedBytes,
    skipped: stored.skipped && rangeJson(stored.skipped),
    skipped_ranges: stored.skippedRanges?.map(rangeJson),
    has_error: (loaded ?? stored).error !== undefined,
  };
}

/** Tells the client how current the store is, since a parked module may be behind or on another branch. */
function placeOf({ status }: ModuleView): object {
  return { cursor: status.cursor, has_error: status.error !== undefined };
}

/** Status, values and pages of every module store. Each answer is of one commit. */
export function createModuleRoutes(modules: Modules): Hono<NodeEnv> {
  const held = new LRUCache<string, ModuleView>({
    max: MAX_HELD_VIEWS,
    ttl: VIEW_TTL_MS,
    ttlAutopurge: true,
    updateAgeOnGet: true,
    dispose: (view) => void view.close().catch(ignore),
  });
  const expired = (): VerityError =>
    new VerityError("NOT_FOUND", "that view has ended; start again, or leave `view` out");

  /** Reads the view that the request names, or else the newest commit. */
  async function inView<T>(c: Context, read: (view: ModuleView) => Promise<T>): Promise<T> {
    const name = c.req.param("name") ?? "";
    const id = c.req.query("view");
    if (id !== undefined) {
      const view = held.get(id);
      if (view?.status.name !== name) throw expired();
      return read(view).catch((error: unknown) => {
        throw hasCode(error, "CLOSED") ? expired() : error;
      });
    }
    const view = await modules.openView(name).catch((error: unknown) => {
      throw hasCode(error, "NOT_FOUND")
        ? new VerityError("NOT_FOUND", "no such module has a store")
        : error;
    });
    try {
      return await read(view);
    } finally {
      if (!held.find((other) => other === view)) await view.close();
    }
  }

  /** `next` is the address of the following page in the same view, which is held for it. */
  function paged(c: Context, read: (view: ModuleView) => Promise<Page>): Promise<Response> {
    return inView(c, async (view) => {
      const { items, next: after } = await read(view);
      const id = c.req.query("view") ?? randomUUID();
      if (after === undefined) held.delete(id);
      else held.set(id, view);
      const query =
        after !== undefined && new URLSearchParams({ ...c.req.query(), view: id, after });
      return c.json({
        ...placeOf(view),
        ...items,
        next: query ? `${c.req.path}?${query}` : null,
      });
    });
  }

  const limited = limitInFlight("responses from modules", MAX_RESPONSES);
  return new Hono<NodeEnv>()
    .get("/", limited, async (c) => {
      const stores = await modules.listStores();
      return c.json({ modules: stores.map((stored) => statusOf(modules, stored)) });
    })
    .get("/:name", limited, (c) =>
      inView(c, async ({ status }) => c.json(statusOf(modules, status))),
    )
    .get("/:name/value", limited, (c) =>
      inView(c, async (view) => {
        const key = c.req.query("key");
        if (key === undefined) throw new VerityError("INVALID_ARGUMENT", "give the key as ?key=");
        const bytes = await view.get(key);
        if (!bytes) throw new VerityError("NOT_FOUND", "no such key is set");
        return c.json({ ...placeOf(view), ...entryOf(c, key, bytes) });
      }),
    )
    .get("/:name/keys", limited, (c) =>
      paged(c, async (view) => {
        const { prefix, after, limit } = pageOf(c);
        const keys = await view.listKeys(prefix, { after, limit: limit + 1 });
        const next = keys.length > limit ? keys[limit - 1] : undefined;
        return { items: { keys: keys.slice(0, limit) }, next };
      }),
    )
    .get("/:name/entries", limited, (c) =>
      paged(c, async (view) => {
        const { prefix, ...page } = pageOf(c);
        const { entries, next } = await view.listEntries(prefix, page);
        return {
          items: { entries: entries.map(({ key, value }) => entryOf(c, key, value)) },
          next,
        };
      }),
    );
}
