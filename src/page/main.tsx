import type { JSX } from "preact";
import { render } from "preact";
import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { counted } from "../shared/display/names.js";
import type { Overview } from "../shared/display/overview.js";
import type { RequestError } from "./follow-node.js";
import { followNode } from "./follow-node.js";
import { ForkTree } from "./fork-tree.js";
import { Summary } from "./summary.js";
import { Incidents, Modules, Peers, RejectedBlocks } from "./tables.js";
import { VoteGrid } from "./vote-grid.js";

/** A live page has new data every three seconds or sooner. */
const MAX_AGE_MS = 6000;

const ALARMS: Partial<Record<Overview["verdict"], string>> = {
  stalled: "Stalled",
  "node-problem": "Node problem",
};

const at = new URLSearchParams(location.search).get("at");

interface Feed {
  readonly overview?: Overview | undefined;
  readonly time?: Date | undefined;
  readonly trouble?: RequestError | undefined;
  readonly isOld: boolean;
}

function useFeed(): Feed {
  const [feed, setFeed] = useState<Feed>({ isOld: false });
  useEffect(() => {
    let timer: number | undefined;
    const markOld = (): void => setFeed((last) => ({ ...last, isOld: true }));
    const onOverview = (overview: Overview): void => {
      setFeed({ overview, time: new Date(), isOld: false });
      window.clearTimeout(timer);
      if (at === null) timer = window.setTimeout(markOld, MAX_AGE_MS);
    };
    void followNode(at, onOverview, (trouble) =>
      setFeed((last) => ({ ...last, trouble, isOld: true })),
    );
  }, []);
  return feed;
}

/** Whether the node itself knows only of earlier slots. */
const isOutOfDate = ({ causes }: Overview): boolean =>
  at === null && causes.some(({ code }) => code === "NOT_LISTENING");

function statusOf({ overview, trouble, isOld }: Feed): string {
  if (trouble) return at === null || trouble.canRetry ? "Not connected" : "Not available";
  if (!overview) return "Connecting…";
  if (at !== null) return `As of slot ${overview.currentSlot}`;
  if (isOld) return "Waiting for the node…";
  return isOutOfDate(overview) ? `Nothing new since slot ${overview.grid.toSlot}` : "Live";
}

function Page(): JSX.Element {
  const feed = useFeed();
  const { overview, time, trouble, isOld } = feed;
  const status = statusOf(feed);
  const alarm = trouble || at !== null ? status : overview && ALARMS[overview.verdict];
  const failedModules = (at === null && overview?.modules.filter(({ error }) => error).length) || 0;
  // An ordinary effect waits for a frame, and a hidden tab draws none.
  useLayoutEffect(() => {
    document.title = alarm ? `${alarm} – verity-db` : "verity-db";
  }, [alarm]);
  return (
    <>
      <header>
        <h1>verity-db</h1>
        {at !== null && <a href={location.pathname}>Back to the present</a>}
        {failedModules > 0 && (
          <a href="#modules" class="bad">
            {counted(failedModules, "module")} failed
          </a>
        )}
        <span role="status">{status}</span>
      </header>
      {trouble && (
        <p role="alert" class="notice bad">
          {trouble.message} {(at === null || trouble.canRetry) && "Trying again."}
          {time && ` The page shows what it knew at ${time.toLocaleTimeString()}.`}
        </p>
      )}
      {overview && (
        <main class={isOld ? "old" : isOutOfDate(overview) ? "old-chain" : undefined}>
          <Summary overview={overview} isPast={at !== null} />
          <VoteGrid grid={overview.grid} />
          <ForkTree overview={overview} />
          <Incidents incidents={overview.incidents} at={at} />
          {at === null && (
            <>
              <Peers peers={overview.peers} />
              <RejectedBlocks blocks={overview.rejected} />
              <Modules modules={overview.modules} />
            </>
          )}
        </main>
      )}
    </>
  );
}

render(<Page />, document.body);
