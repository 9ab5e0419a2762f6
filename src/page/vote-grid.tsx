import type { JSX } from "preact";
import type { GridRow, Overview } from "../shared/display/overview.js";
import { pagesOf } from "../shared/lists.js";

const SLOTS_PER_LABEL = 8;

/** Each has a sign as well as a colour. */
const MARKS = {
  all: { sign: "●", meaning: "voted on our chain" },
  some: { sign: "◐", meaning: "only some voted on our chain" },
  elsewhere: { sign: "✕", meaning: "voted on another branch" },
  ahead: { sign: "?", meaning: "voted for a newer block" },
  none: { sign: "·", meaning: "no vote seen" },
  unheard: { sign: "·", meaning: "no vote seen, but this node was not listening" },
};

/** A few absences in a large row are usual, and would hide an outage if they were marked. */
const NEARLY_ALL = 0.8;

function markOf(
  size: number,
  [onChain, elsewhere, ahead]: GridRow["votes"][number],
  hasListened: boolean,
): keyof typeof MARKS {
  if (elsewhere > onChain) return "elsewhere";
  if (ahead > onChain) return "ahead";
  if (onChain === 0) return hasListened ? "none" : "unheard";
  return onChain >= NEARLY_ALL * size ? "all" : "some";
}

function troubleOf({ size, silent, otherBranch }: GridRow): string {
  const counted = (count: number, words: string): string[] =>
    count === 0 ? [] : [size === 1 ? words : `${count}/${size} ${words}`];
  return [...counted(silent, "silent"), ...counted(otherBranch, "other branch")].join(", ");
}

interface Column {
  readonly slot: number;
  readonly hasListened: boolean;
}

function Row({ row, columns }: { row: GridRow; columns: readonly Column[] }): JSX.Element {
  const { label, size, votes } = row;
  const trouble = troubleOf(row);
  return (
    <tr>
      <th scope="row" title={label}>
        {label} {trouble && <small class="trouble">{trouble}</small>}
      </th>
      {votes.map((counts, at) => {
        const { slot = 0, hasListened = false } = columns[at] ?? {};
        const mark = markOf(size, counts, hasListened);
        const meaning =
          size === 1 || mark === "unheard"
            ? MARKS[mark].meaning
            : `of ${size}, ${counts[0]} on our chain, ${counts[1]} on another branch and ${counts[2]} for a newer block`;
        return (
          <td key={slot} class={mark} title={`Slot ${slot}: ${meaning}`}>
            {MARKS[mark].sign}
          </td>
        );
      })}
    </tr>
  );
}

export function VoteGrid({
  grid: { toSlot, notListened, rows },
}: Pick<Overview, "grid">): JSX.Element {
  const slots = (rows[0]?.votes ?? []).map((_, at, all) => toSlot - all.length + 1 + at);
  const isAnyAhead = rows.some(({ votes }) => votes.some(([, , ahead]) => ahead > 0));
  const isGrouped = rows.some(({ size }) => size > 1);
  const isUsed: Record<string, boolean> = {
    some: isGrouped,
    ahead: isAnyAhead,
    unheard: notListened.length > 0,
  };
  const columns = slots.map((slot) => ({
    slot,
    hasListened: !notListened.some((range) => range.fromSlot <= slot && slot <= range.toSlot),
  }));
  return (
    <section aria-labelledby="votes">
      <h2 id="votes">Votes by slot</h2>
      <p class="legend">
        {Object.entries(MARKS)
          .filter(([mark]) => isUsed[mark] ?? true)
          .map(([mark, { sign, meaning }]) => (
            <span key={mark}>
              <i class={mark}>{sign}</i>{" "}
              {isGrouped && mark === "all" ? `${NEARLY_ALL * 100}% or more ${meaning}` : meaning}
            </span>
          ))}
      </p>
      <div class="rows">
        <table class="grid">
          <thead>
            <tr>
              <th scope="col" class="labels">
                {isGrouped ? "Validators" : "Validator"}
              </th>
              {[...pagesOf(slots, SLOTS_PER_LABEL)].map((run) => (
                <th key={run[0]} scope="col" colSpan={run.length}>
                  {(run.length >= SLOTS_PER_LABEL / 2 || run[0] === slots[0]) && run[0]}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {rows.map((row) => (
              <Row key={row.label} row={row} columns={columns} />
            ))}
          </tbody>
        </table>
      </div>
    </section>
  );
}
