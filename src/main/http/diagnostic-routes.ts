import { Hono, type MiddlewareHandler } from "hono";
import type { Database, RejectedBlock, ValidatorReport } from "../../index.js";
import { VerityError } from "../../shared/errors.js";
import { pagesOf } from "../../shared/lists.js";
import type { HttpOptions } from "./options.js";
import type { NodeEnv } from "./response-limit.js";
import { gather, sendJson, sendSsz, shareAnswer } from "./responses.js";

const VALIDATORS_PER_PIECE = 256;

function* jsonOf({ validators, ...rest }: ValidatorReport): Generator<string> {
  let separator = `${JSON.stringify(rest).slice(0, -1)},"validators":[`;
  for (const page of pagesOf(validators, VALIDATORS_PER_PIECE)) {
    yield separator + JSON.stringify(page).slice(1, -1);
    separator = ",";
  }
  yield "]}";
}

/** The paths of the node's files are not for its clients. */
export async function listRejected(db: Database): Promise<Omit<RejectedBlock, "file">[]> {
  return (await db.listRejectedBlocks()).map(({ file: _, ...block }) => block);
}

/** The validators and the rejected blocks, in the form that the commands print with `--json`. */
export function createDiagnosticRoutes(
  db: Database,
  { nodes }: HttpOptions,
  limited: MiddlewareHandler<NodeEnv>,
): Hono<NodeEnv> {
  const report = async (windowSlots?: number): Promise<Buffer[]> =>
    gather(jsonOf(await db.getValidators({ nodes, windowSlots })));
  const usualReport = shareAnswer(report);
  return new Hono<NodeEnv>()
    .get("/validators", limited, async (c) => {
      const window = c.req.query("window");
      if (window !== undefined && !/^\d+$/.test(window))
        throw new VerityError("INVALID_ARGUMENT", "window must be a whole number of slots");
      return sendJson(c, await (window === undefined ? usualReport() : report(Number(window))));
    })
    .get("/rejected_blocks", limited, async (c) => c.json({ blocks: await listRejected(db) }))
    .get("/rejected_blocks/:id", limited, async (c) => {
      const ssz = await db.getRejectedBlock(c.req.param("id"));
      if (ssz) return sendSsz(c, ssz);
      throw new VerityError("NOT_FOUND", "no such rejected block is saved");
    });
}
