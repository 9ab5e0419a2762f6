import { type Overview, PAGE_REFRESH } from "../shared/display/overview.js";

const { topics, pauseMs, quietMs, hiddenMs } = PAGE_REFRESH;
const RETRY_MS = 2000;
const TIMEOUT_MS = 10_000;

const sleep = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));

/** Its message is for people. */
export class RequestError extends Error {
  /** False if the node has said that there is no such thing, or that it is damaged. */
  readonly canRetry: boolean;

  constructor(message: string, canRetry: boolean) {
    super(message);
    this.canRetry = canRetry;
  }
}

/** Throws a `RequestError`. The path is relative, so a proxy may add a prefix. */
export async function getJson<T>(path: string): Promise<T> {
  const unreachable = (): never => {
    throw new RequestError("The node is unreachable.", true);
  };
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const response = await fetch(path, { signal, cache: "no-store" }).catch(unreachable);
  if (response.ok) return response.json().catch(unreachable);
  const { error } = await response.json().catch(() => ({}));
  throw new RequestError(
    `The node answers ${response.status}: ${error?.message ?? "it may be unreachable"}.`,
    response.status === 503 || (response.status >= 500 && !error),
  );
}

/**
 * Waits for the next event, and then closes the stream. A browser allows six connections to a host, so
 * streams that stayed open would block a seventh tab. It also spares the node during a sync.
 */
async function nextEvent(): Promise<void> {
  const stream = new EventSource(`lean/v0/events?topics=${topics.join()}`);
  const event = new Promise((resolve) => {
    for (const topic of topics) stream.addEventListener(topic, resolve);
  });
  await Promise.race([event, sleep(quietMs)]);
  stream.close();
}

function whileHidden(maxMs: number): Promise<void> {
  if (!document.hidden) return Promise.resolve();
  return new Promise((resolve) => {
    const signal = AbortSignal.timeout(maxMs);
    signal.addEventListener("abort", () => resolve());
    document.addEventListener("visibilitychange", () => resolve(), { signal });
  });
}

/** Reports each new overview, or why there is none. That of a past slot is asked for until it has come. */
export async function followNode(
  at: string | null,
  onOverview: (overview: Overview) => void,
  onTrouble: (error: RequestError) => void,
): Promise<void> {
  const path = at === null ? "page/data" : `page/data?at=${encodeURIComponent(at)}`;
  for (;;) {
    try {
      onOverview(await getJson<Overview>(path));
      if (at !== null) return;
      await sleep(pauseMs);
      if (!document.hidden) await nextEvent();
    } catch (error) {
      if (!(error instanceof RequestError)) throw error;
      onTrouble(error);
      if (at !== null && !error.canRetry) return;
      await sleep(RETRY_MS);
    }
    await whileHidden(hiddenMs);
  }
}
