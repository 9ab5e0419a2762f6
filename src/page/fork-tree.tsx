import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { shortRoot } from "../shared/display/names.js";
import type { MissedSlots, Overview, TreeBlock } from "../shared/display/overview.js";
import { BlockVotes } from "./block-votes.js";
import { isBlock, layOutTree, type TreeRow } from "./tree-layout.js";

const LANE_WIDTH = 14;
/** Further branches share the last lane. */
const MAX_LANES = 6;
const DOT_Y = 16;

const xOf = (lane: number): number => (Math.min(lane, MAX_LANES - 1) + 0.5) * LANE_WIDTH;

function Lanes({ row, count }: { row: TreeRow; count: number }): JSX.Element {
  const { entry, lane, children, passing } = row;
  const x = xOf(lane);
  return (
    <span class="lanes" style={{ width: `${count * LANE_WIDTH}px` }}>
      <svg aria-hidden="true">
        {passing.map((other) => (
          <line key={other} x1={xOf(other)} y1="0" x2={xOf(other)} y2="100%" />
        ))}
        {children.map((child) => (
          <line key={child} x1={xOf(child)} y1="0" x2={x} y2={DOT_Y} />
        ))}
        {isBlock(entry) && entry.slot > 0 && <line x1={x} y1={DOT_Y} x2={x} y2="100%" />}
        {isBlock(entry) && (
          <circle cx={x} cy={DOT_Y} r="4.5" class={entry.canonical ? "canonical" : "side"} />
        )}
      </svg>
    </span>
  );
}

function Missed({ fromSlot, toSlot, proposers }: MissedSlots): JSX.Element {
  return (
    <p class="missed">
      <b>{fromSlot === toSlot ? fromSlot : `${fromSlot}-${toSlot}`}</b> missed by {proposers}
    </p>
  );
}

function Block({ block, overview }: { block: TreeBlock; overview: Overview }): JSX.Element {
  const [isOpen, setOpen] = useState(false);
  const { head, safeTarget, justified, finalized, validatorCount } = overview;
  const { slot, root, proposer, weight, canonical } = block;
  const tags = Object.entries({ head, "safe target": safeTarget, justified, finalized })
    .filter(([, pointer]) => pointer.root === root)
    .map(([name]) => name);
  return (
    <div>
      <button type="button" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
        <b>{slot}</b> <code>{shortRoot(root)}</code>{" "}
        <span>{slot > 0 ? `by ${proposer}` : "genesis"}</span>{" "}
        {(canonical ? tags : ["side branch", ...tags]).map((tag) => (
          <span key={tag} class="tag">
            {tag}
          </span>
        ))}{" "}
        {slot > finalized.slot && (
          <span class="weight">
            weight {weight} <progress value={weight} max={validatorCount} aria-hidden="true" />
          </span>
        )}
      </button>
      {isOpen && <BlockVotes root={root} />}
    </div>
  );
}

export function ForkTree({ overview }: { overview: Overview }): JSX.Element {
  const rows = layOutTree(overview.blocks, overview.missed);
  const lanes = Math.min(MAX_LANES, 1 + Math.max(0, ...rows.map(({ lane }) => lane)));
  return (
    <section aria-labelledby="tree">
      <h2 id="tree">Fork tree</h2>
      <p class="legend">
        The last slots, newest first; scroll for more. Choose a block to see its votes.
      </p>
      <ol class="tree">
        {rows.map((row) => (
          <li key={isBlock(row.entry) ? row.entry.root : row.entry.fromSlot}>
            <Lanes row={row} count={lanes} />
            {isBlock(row.entry) ? (
              <Block block={row.entry} overview={overview} />
            ) : (
              <Missed {...row.entry} />
            )}
          </li>
        ))}
      </ol>
    </section>
  );
}
