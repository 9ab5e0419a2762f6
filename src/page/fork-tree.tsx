import type { JSX, RefObject } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { counted, shortRoot } from "../shared/display/names.js";
import type { MissedSlots, Overview, TreeBlock } from "../shared/display/overview.js";
import { BlockVotes, useChoice } from "./block-votes.js";
import type { OmittedBlocks, TreeRow } from "./tree-layout.js";
import { isBlock, layOutTree } from "./tree-layout.js";

const MAX_LANE_WIDTH = 14;
const MIN_LANE_WIDTH = 8;
/** Lanes get narrower to fit this, and past that the tree scrolls sideways. Two branches never share one. */
const ALL_LANES_WIDTH = 112;
const DOT_Y = 16;

function Lanes({ row, count }: { row: TreeRow; count: number }): JSX.Element {
  const { entry, lane, children, passing } = row;
  const width = Math.max(MIN_LANE_WIDTH, Math.min(MAX_LANE_WIDTH, ALL_LANES_WIDTH / count));
  const xOf = (at: number): number => (at + 0.5) * width;
  const x = xOf(lane);
  const block = isBlock(entry) ? entry : undefined;
  const dashed = (isDashed: boolean): string | undefined => (isDashed ? "dashed" : undefined);
  return (
    <span class="lanes" style={{ width: `${count * width}px` }}>
      <svg aria-hidden="true">
        {passing.map((other) => (
          <line
            key={other}
            x1={xOf(other)}
            y1="0"
            x2={xOf(other)}
            y2="100%"
            class={dashed(other === 0 && "count" in entry)}
          />
        ))}
        {children.map((child) => (
          <line key={child} x1={xOf(child)} y1="0" x2={x} y2={DOT_Y} />
        ))}
        {block?.ancestor && (
          <line x1={x} y1={DOT_Y} x2={x} y2="100%" class={dashed(block.omittedAncestors > 0)} />
        )}
        {block && (block.canonical || block.ancestor) && (
          <circle cx={x} cy={DOT_Y} r={width / 3} class={block.canonical ? "canonical" : "side"} />
        )}
      </svg>
    </span>
  );
}

function Slots({ entry }: { entry: MissedSlots | OmittedBlocks }): JSX.Element {
  const { fromSlot, toSlot } = entry;
  return (
    <p class="missed">
      <b>{fromSlot === toSlot ? fromSlot : `${fromSlot}-${toSlot}`}</b>{" "}
      {"count" in entry
        ? `${counted(entry.count, "block")} of our chain left out`
        : `missed by ${entry.proposers}`}
    </p>
  );
}

function tagsOf(
  { root, canonical, ancestor, omittedAncestors }: TreeBlock,
  overview: Overview,
): string[] {
  const { head, safeTarget, justified, finalized } = overview;
  const tags = Object.entries({ head, "safe target": safeTarget, justified, finalized })
    .filter(([, pointer]) => pointer?.root === root)
    .map(([name]) => name);
  if (canonical) return tags;
  if (!ancestor) return ["outside the part now shown"];
  const omitted =
    omittedAncestors > 0 ? [`${counted(omittedAncestors, "block")} before it left out`] : [];
  return [`side branch on ${ancestor.slot}`, ...omitted, ...tags];
}

function BlockLabel({ block, overview }: { block: TreeBlock; overview: Overview }): JSX.Element {
  const { slot, root, proposer, weight, ancestor } = block;
  return (
    <>
      <b>{slot}</b> <code>{shortRoot(root)}</code>{" "}
      <span>{slot > 0 ? `by ${proposer}` : "genesis"}</span>{" "}
      {tagsOf(block, overview).map((tag) => (
        <span key={tag} class="tag">
          {tag}
        </span>
      ))}{" "}
      {ancestor && slot > overview.finalized.slot && (
        <span class="weight">
          weight {weight}{" "}
          <progress value={weight} max={overview.validatorCount} aria-hidden="true" />
        </span>
      )}
    </>
  );
}

/** Keeps the open block where it was, and its focus, while rows come and go around it. */
function useSteadyChoice(list: RefObject<HTMLOListElement | null>): void {
  const open = list.current?.querySelector("[aria-expanded=true]");
  const box = list.current?.getBoundingClientRect();
  const top = open?.getBoundingClientRect().top ?? Number.NaN;
  // One that the user has scrolled away from is left there.
  const wasInView =
    box && top >= Math.max(0, box.top - 1) && top < Math.min(innerHeight, box.bottom);
  const focused = open?.parentElement?.contains(document.activeElement) && document.activeElement;
  useLayoutEffect(() => {
    if (open?.getAttribute("aria-expanded") !== "true" || !list.current) return;
    if (focused instanceof HTMLElement) focused.focus({ preventScroll: true });
    if (!wasInView) return;
    list.current.scrollTop += open.getBoundingClientRect().top - top;
    if (Math.abs(open.getBoundingClientRect().top - top) > 1)
      open.scrollIntoView({ block: "nearest" });
  });
}

export function ForkTree({ overview }: { overview: Overview }): JSX.Element {
  const { blocks, missed, fromSlot, omittedSideBlocks } = overview.tree;
  const [choice, choose, close] = useChoice();
  const list = useRef<HTMLOListElement>(null);
  useSteadyChoice(list);
  // An open block stays when the tree has moved on, but joined to nothing, since its place may have changed.
  const isGone = choice && !blocks.some(({ root }) => root === choice.block.root);
  const kept = isGone ? [{ ...choice.block, ancestor: null, canonical: false }] : [];
  const rows = layOutTree([...blocks, ...kept], missed);
  const lanes = 1 + Math.max(0, ...rows.map(({ lane }) => lane));
  return (
    <section aria-labelledby="tree" onKeyDown={({ key }) => key === "Escape" && close()}>
      <h2 id="tree">Fork tree</h2>
      <p class="legend">
        Newest first. Choose a block to see its votes.
        {fromSlot > 0 && ` Before slot ${fromSlot}, only checkpoints and branches with votes.`}
        {omittedSideBlocks > 0 && ` Left out: ${counted(omittedSideBlocks, "side block")}.`}
      </p>
      <ol class="tree" ref={list}>
        {rows.map((row) => {
          const { entry } = row;
          const isOpen = isBlock(entry) && entry.root === choice?.block.root;
          return (
            <li key={isBlock(entry) ? entry.root : `${"count" in entry} ${entry.fromSlot}`}>
              <Lanes row={row} count={lanes} />
              {isBlock(entry) ? (
                <div>
                  <button type="button" aria-expanded={isOpen} onClick={() => choose(entry)}>
                    <BlockLabel block={entry} overview={overview} />
                  </button>
                  {isOpen && choice && <BlockVotes choice={choice} />}
                </div>
              ) : (
                <Slots entry={entry} />
              )}
            </li>
          );
        })}
      </ol>
    </section>
  );
}
