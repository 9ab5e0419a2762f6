// The HTTP clients of the diagnostics measures, in a process whose CPU time is not the node's.
import { setTimeout as sleep } from "node:timers/promises";
import { ignore } from "../../src/shared/async/promises.js";
import { PAGE_REFRESH } from "../../src/shared/display/overview.js";
import { answerParent } from "../harness/child.js";

export interface ClientJob {
  readonly url: string;
  readonly pages: number;
  readonly pastSlot: number;
}

const { url, pages, pastSlot }: ClientJob = JSON.parse(process.argv[2] ?? "");

async function get(path: string): Promise<number> {
  const response = await fetch(`${url}/${path}`);
  if (!response.ok) throw new Error(`${path} answered ${response.status}`);
  return (await response.arrayBuffer()).byteLength;
}

/** Makes the requests that an open page makes. */
async function actAsPage(): Promise<never> {
  const { topics, pauseMs, quietMs } = PAGE_REFRESH;
  for (;;) {
    await get("page/data");
    await sleep(pauseMs);
    const signal = AbortSignal.timeout(quietMs);
    const waitForEvent = async (): Promise<void> => {
      const { body } = await fetch(`${url}/lean/v0/events?topics=${topics.join()}`, { signal });
      for await (const piece of body ?? []) if (Buffer.from(piece).includes("event:")) return;
    };
    await waitForEvent().catch(ignore);
  }
}

answerParent({
  validators: () => get("lean/v0/validators"),
  "validators in mid-stall": () => get(`lean/v0/validators?at=${pastSlot}`),
  incidents: () => get("lean/v0/incidents"),
  fork_choice: () => get("lean/v0/fork_choice"),
  "the page's data": () => get("page/data"),
  async open() {
    await get("page/data");
    for (let page = 0; page < pages; page++) void actAsPage();
    // By then this process has compiled its own code, and competes less with the import.
    await sleep(PAGE_REFRESH.quietMs);
  },
});
