// Keeps whole numbers exact past 2^53.
export function parse(text) {
  if (!/[:,[]-?\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, context) =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source)
      ? BigInt(context.source)
      : value,
  );
}

// `["ant", 4, 3]` stands for ant-4, ant-5 and ant-6.
export function namesIn(runs) {
  return runs.flatMap((run) =>
    Array.isArray(run) ? Array.from({ length: run[2] }, (_, i) => `${run[0]}-${run[1] + i}`) : run,
  );
}
