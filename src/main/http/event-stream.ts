import { ReadableStream } from "node:stream/web";
import type { Handler } from "hono";
import type { Database } from "../../index.js";
import { deferred } from "../../shared/async/promises.js";
import { hasCode, messageOf, VerityError } from "../../shared/errors.js";
import { EventBroadcaster, type StreamEvent, TOPICS } from "./event-broadcaster.js";
import type { NodeEnv } from "./response-limit.js";

/** Enough for several commits of a fast import. Clients share the events, so each costs one pointer. */
const MAX_WAITING_EVENTS = 4096;
const EVENTS_PER_WRITE = 64;
/** Well within the silence after which this server, or a proxy, drops a connection. */
const KEEP_ALIVE_MS = 10_000;

/** What one client has yet to be sent. When it is full, the oldest events make room. */
class Backlog {
  readonly #events: StreamEvent[] = [];
  #lost = 0;
  #woken = deferred();

  add(event: StreamEvent): void {
    if (this.#events.push(event) > MAX_WAITING_EVENTS) {
      this.#events.shift();
      this.#lost++;
    }
    this.wake();
  }

  wake(): void {
    this.#woken.resolve();
  }

  /** The next events or, if it is woken without any, a comment that keeps the connection alive. */
  async take(): Promise<string> {
    if (this.#events.length === 0) {
      this.#woken = deferred();
      await this.#woken.promise;
    }
    const gap = this.#lost > 0 ? `: dropped ${this.#lost} events\n\n` : "";
    this.#lost = 0;
    const texts = this.#events.splice(0, EVENTS_PER_WRITE).map((event) => event.text());
    return gap + (await Promise.all(texts)).join("") || ":\n\n";
  }
}

function parseTopics(lists: readonly string[] = []): Set<string> {
  const topics = lists.flatMap((list) => list.split(",")).map((topic) => topic.trim());
  const unknown = topics.find((topic) => !TOPICS.some((known) => known === topic));
  if (topics.length > 0 && unknown === undefined) return new Set(topics);
  const fault = unknown ? `there is no topic ${JSON.stringify(unknown)}` : "a topic is missing";
  throw new VerityError("INVALID_ARGUMENT", `${fault}; give ?topics= some of ${TOPICS.join(",")}`);
}

async function* framesOf(db: Database, backlog: Backlog): AsyncGenerator<Buffer> {
  try {
    // A first comment sends the headers, so the client knows that it misses nothing from here on.
    for (let text = ":\n\n"; ; text = await backlog.take()) {
      yield Buffer.from(text);
      db.checkHealth();
    }
  } catch (error) {
    if (!hasCode(error, "CLOSED")) db.logger.error(`an event stream ended: ${messageOf(error)}`);
  }
}

/** Server-sent events. They are taken from the backlog only as fast as the client reads. */
export function streamEvents(db: Database): Handler<NodeEnv> {
  const events = new EventBroadcaster(db);
  return (c) => {
    const topics = parseTopics(c.req.queries("topics"));
    db.checkHealth();
    const backlog = new Backlog();
    const unlisten = events.listen((event) => topics.has(event.topic) && backlog.add(event));
    const keepAlive = setInterval(() => backlog.wake(), KEEP_ALIVE_MS).unref();
    void c.var.ended.then(() => {
      unlisten();
      clearInterval(keepAlive);
      backlog.wake();
    });
    const headers = { "Content-Type": "text/event-stream", "Cache-Control": "no-cache" };
    return c.body(ReadableStream.from(framesOf(db, backlog)), 200, headers);
  };
}
