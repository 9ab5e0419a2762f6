import { type JSX, render } from "preact";
import { useEffect, useState } from "preact/hooks";
import { shortRoot } from "../shared/display/names.js";
import type { Overview } from "../shared/display/overview.js";
import { followNode } from "./follow-node.js";
import { ForkTree } from "./fork-tree.js";
import { Modules, Peers, RejectedBlocks } from "./tables.js";
import { VoteGrid } from "./vote-grid.js";

function Summary({ overview }: { overview: Overview }): JSX.Element {
  const { head, justified, finalized, currentSlot, syncStatus, stalled, diagnosis } = overview;
  return (
    <section aria-label="Finality" class="wide">
      <dl class="slots">
        <div>
          <dt>Clock</dt>
          <dd>
            <b>{currentSlot}</b>{" "}
            <small>{syncStatus === "idle" ? "no peer" : (syncStatus ?? "no network")}</small>
          </dd>
        </div>
        {Object.entries({ Head: head, Justified: justified, Finalized: finalized }).map(
          ([name, { slot, root }]) => (
            <div key={name}>
              <dt>{name}</dt>
              <dd>
                <b>{slot}</b> <code title={root}>{shortRoot(root)}</code>
              </dd>
            </div>
          ),
        )}
      </dl>
      <p class={stalled ? "notice bad" : "notice good"}>{diagnosis}</p>
    </section>
  );
}

function Page(): JSX.Element {
  const [latest, setLatest] = useState<{ overview: Overview; time: Date }>();
  const [trouble, setTrouble] = useState<string>();
  useEffect(() => {
    void followNode((overview) => {
      setLatest({ overview, time: new Date() });
      setTrouble(undefined);
    }, setTrouble);
  }, []);
  const overview = latest?.overview;
  const alarm = trouble ? "Not connected" : overview?.stalled && "Stalled";
  useEffect(() => {
    document.title = alarm ? `${alarm} – verity-db` : "verity-db";
  }, [alarm]);
  return (
    <>
      <header>
        <h1>verity-db</h1>
        <span role="status">{trouble ? "Not connected" : overview ? "Live" : "Connecting…"}</span>
      </header>
      {trouble && (
        <p role="alert" class="notice bad">
          {trouble} Trying again.
          {latest && ` What follows is from ${latest.time.toLocaleTimeString()}.`}
        </p>
      )}
      {overview && (
        <main>
          <Summary overview={overview} />
          <VoteGrid grid={overview.grid} />
          <ForkTree overview={overview} />
          <Peers peers={overview.peers} />
          <RejectedBlocks blocks={overview.rejected} />
          <Modules modules={overview.modules} />
        </main>
      )}
    </>
  );
}

render(<Page />, document.body);
