import type { JSX } from "preact";
import { inReadingOrder, shortRoot } from "../shared/display/names.js";
import type { CauseRow, Overview } from "../shared/display/overview.js";

const COLOURS = { finalizing: "good", stalled: "bad", "node-problem": "bad", unknown: "neutral" };

function CauseItem({ evidence, advice, nodes }: CauseRow): JSX.Element {
  return (
    <li>
      {evidence} <small>{advice}</small>
      {nodes.length > 0 && (
        <details>
          <summary>All {nodes.length} nodes</summary>
          {nodes.join(", ")}
        </details>
      )}
    </li>
  );
}

export function Summary({
  overview,
  isPast,
}: {
  overview: Overview;
  isPast: boolean;
}): JSX.Element {
  const { head, justified, finalized, currentSlot, syncStatus, verdict, finality } = overview;
  const causes = overview.causes.map((cause, at, all) => {
    // The key keeps a list open while the evidence changes. One code can have several causes.
    const rank = at - all.findIndex(({ code }) => code === cause.code);
    return <CauseItem key={`${cause.code} ${rank}`} {...cause} />;
  });
  const headline =
    finality === null ? null : (
      <li key="finality">
        <b>{finality}</b>
      </li>
    );
  return (
    <section aria-label="Finality" class="wide">
      <dl class="slots">
        <div>
          <dt>{isPast ? "Slot" : "Clock"}</dt>
          <dd>
            <b>{currentSlot}</b>{" "}
            {!isPast && (
              <small>{syncStatus === "idle" ? "no peer" : (syncStatus ?? "no network")}</small>
            )}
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
      <ul class={`notice diagnosis ${COLOURS[verdict]}`}>
        {inReadingOrder(verdict, headline, causes)}
      </ul>
    </section>
  );
}
