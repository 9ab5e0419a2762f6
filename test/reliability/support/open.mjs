// Opens a datadir for writing, and closes it.
import { openDatabase } from "../../../dist/index.js";

const [datadir, nowMs] = process.argv.slice(2);
const clock = () => Number(nowMs);
const db = await openDatabase({ datadir, verifier: "none", workers: 0, clock });
await db.close();
