import { present } from "../../../shared/errors.js";
import type { Session } from "./session.js";
import type { Request, Standing } from "./standing.js";
import type { Download } from "./terms.js";

/** Slots that are open, asked for, or answered. An answered span has a block in its last slot, or none. */
export interface Span {
  from: number;
  to: number;
  /** Once closed, it leaves the span open again. */
  request?: Request;
  /** Who answered. */
  readonly source?: Standing;
  readonly block?: Download;
  /** Who is to be asked, if it can be. */
  prefers?: Standing;
  /** How often it was taken from one peer and given to another. */
  moves?: number;
}

export type Answered = Span & { readonly source: Standing };

const isAnswered = (span: Span | undefined): span is Answered => span?.source !== undefined;

/** The slots in hand, in the order of their import. A block stays until it is committed. */
export class SpanQueue {
  spans: Span[] = [];
  /** How many spans, from the first, are with the importer. Those stay as they are. */
  fed = 0;
  heldBytes = 0;
  readonly #session: Session;

  constructor(session: Session) {
    this.#session = session;
  }

  /** The span that the importer waits for. */
  get next(): Span | undefined {
    return this.spans[this.fed];
  }

  isOpen({ source, request }: Span): boolean {
    return !source && !(request && this.#session.requests.has(request));
  }

  indexOf(request: Request): number {
    return this.spans.findIndex((span) => span.request === request);
  }

  /** Takes the request's slots up to `block` as answered or, without one, all of them. */
  answer(request: Request, block?: Download): void {
    const at = this.indexOf(request);
    const rest = present(this.spans[at], "the request's span");
    const to = block ? block.slot + 1 : rest.to;
    this.spans.splice(at, to < rest.to ? 0 : 1, {
      from: rest.from,
      to,
      source: request.peer,
      block,
    });
    rest.from = to;
    this.heldBytes += block?.sizeBytes ?? 0;
  }

  /** Hands the importer every block that has nothing unanswered before it. */
  feed(): void {
    for (let span = this.next; isAnswered(span); span = this.next) {
      if (span.block) this.#session.commands.push({ kind: "import", block: span.block });
      this.fed++;
    }
  }

  /** Removes the first `blocks` blocks, which are committed, and the empty spans around them. */
  settle(blocks: number): Answered[] {
    let count = 0;
    for (let left = blocks; count < this.fed; count++) {
      if (this.spans[count]?.block && left-- === 0) break;
    }
    this.fed -= count;
    const settled = this.spans.splice(0, count).filter(isAnswered);
    for (const span of settled) this.#release(span);
    return settled;
  }

  /** The import has stopped. Returns the span of the block that it stopped at. */
  rewind(): Answered {
    this.fed = 0;
    return present(this.spans.find(isAnswered), "the block that failed");
  }

  /** Forgets what `peer` has answered, but for what the importer has. */
  reopen(peer: Standing): void {
    const waiting = this.spans.splice(this.fed);
    let open: Span | undefined;
    for (const span of waiting) {
      if (span.source !== peer) {
        this.spans.push(span);
        continue;
      }
      this.#release(span);
      if (open?.to === span.from && open === this.spans.at(-1)) open.to = span.to;
      else {
        open = { from: span.from, to: span.to };
        this.spans.push(open);
      }
    }
  }

  clear(): void {
    for (const span of this.spans.splice(0)) this.#release(span);
  }

  #release({ block }: Span): void {
    if (!block) return;
    this.heldBytes -= block.sizeBytes;
    this.#session.commands.push({ kind: "release", block });
  }
}
