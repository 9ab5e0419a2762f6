import { ignore } from "../../src/shared/async.js";

export const silentLogger = { debug: ignore, info: ignore, warn: ignore, error: ignore };
