import { type Context, Hono, type MiddlewareHandler } from "hono";
import type { Database, RejectedBlock } from "../../index.js";
import { VerityError } from "../../shared/errors.js";
import { pagesOf } from "../../shared/lists.js";
import type { HttpOptions } from "./options.js";
import type { NodeEnv } from "./response-limit.js";
import { gather, sendJson, sendSsz, shareAnswer } from "./responses.js";

const ITEMS_PER_PIECE = 256;

/** The JSON of `rest`, with a long list added to it. */
function* jsonOf(rest: object, name: string, items: readonly object[]): Generator<string> {
  yield `${JSON.stringify(rest).slice(0, -1)},"${name}":[`;
  let separator = "";
  for (const page of pagesOf(items, ITEMS_PER_PIECE)) {
    yield separator + JSON.stringify(page).slice(1, -1);
    separator = ",";
  }
  yield "]}";
}

/** The paths of the node's files are not for its clients. */
export async function listRejected(db: Database): Promise<Omit<RejectedBlock, "file">[]> {
  return (await db.listRejectedBlocks()).map(({ file: _, ...block }) => block);
}

export function slotsInQuery(c: Context, name: string): number | undefined {
  const text = c.req.query(name);
  if (text === undefined) return undefined;
  if (/^\d+$/.test(text)) return Number(text);
  throw new VerityError("INVALID_ARGUMENT", `${name} must be a whole number of slots`);
}

/** The validators, the incidents and the rejected blocks, in the form that the commands print with `--json`. */
export function createDiagnosticRoutes(
  db: Database,
  { nodes }: HttpOptions,
  limited: MiddlewareHandler<NodeEnv>,
): Hono<NodeEnv> {
  const report = async (windowSlots?: number, at?: number): Promise<Buffer[]> => {
    const { validators, ...rest } = await db.getValidators({ nodes, windowSlots, at });
    return gather(jsonOf(rest, "validators", validators));
  };
  const incidents = async (fromSlot?: number, toSlot?: number): Promise<Buffer[]> => {
    const { incidents, ...rest } = await db.getIncidents({ nodes, fromSlot, toSlot });
    return gather(jsonOf(rest, "incidents", incidents));
  };
  const usualReport = shareAnswer(report);
  const allIncidents = shareAnswer(incidents);
  return new Hono<NodeEnv>()
    .get("/validators", limited, async (c) => {
      const window = slotsInQuery(c, "window");
      const at = slotsInQuery(c, "at");
      const isUsual = window === undefined && at === undefined;
      return sendJson(c, await (isUsual ? usualReport() : report(window, at)));
    })
    .get("/incidents", limited, async (c) => {
      const from = slotsInQuery(c, "from");
      const to = slotsInQuery(c, "to");
      const isUsual = from === undefined && to === undefined;
      return sendJson(c, await (isUsual ? allIncidents() : incidents(from, to)));
    })
    .get("/rejected_blocks", limited, async (c) => c.json({ blocks: await listRejected(db) }))
    .get("/rejected_blocks/:id", limited, async (c) => {
      const ssz = await db.getRejectedBlock(c.req.param("id"));
      if (ssz) return sendSsz(c, ssz);
      throw new VerityError("NOT_FOUND", "no such rejected block is saved");
    });
}
