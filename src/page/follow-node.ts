import { type Overview, PAGE_REFRESH } from "../shared/display/overview.js";

const { topics, pauseMs, quietMs } = PAGE_REFRESH;
const RETRY_MS = 2000;
const TIMEOUT_MS = 10_000;

const sleep = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));

/** Throws an error whose message is for people. The path is relative, so a proxy may add a prefix. */
export async function getJson<T>(path: string): Promise<T> {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const response = await fetch(path, { signal, cache: "no-store" }).catch(() => {
    throw new Error("The node is unreachable.");
  });
  if (response.ok) return response.json();
  const { error } = await response.json().catch(() => ({}));
  throw new Error(
    `The node answers ${response.status}: ${error?.message ?? "it may be unreachable"}.`,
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

async function untilVisible(): Promise<void> {
  while (document.hidden)
    await new Promise((resolve) =>
      document.addEventListener("visibilitychange", resolve, { once: true }),
    );
}

/** Reports each new overview, or why there is none, for as long as the page is open. */
export async function followNode(
  onOverview: (overview: Overview) => void,
  onTrouble: (message: string) => void,
): Promise<never> {
  for (;;) {
    try {
      onOverview(await getJson<Overview>("page/data"));
      await sleep(pauseMs);
      await nextEvent();
    } catch (error) {
      onTrouble(error instanceof Error ? error.message : String(error));
      await sleep(RETRY_MS);
    }
    await untilVisible();
  }
}
