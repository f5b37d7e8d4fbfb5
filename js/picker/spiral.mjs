// A quick preview of the twist. The formulas are those of ops/spirals/families.py and bands.py.

const TAU = 2 * Math.PI;
const TOP = 0.7; // how far above the centre `keep_top` holds the picture

function twist(x, y, periods, strands, length) {
  const [u, angle, spin] = [Math.log(x * x + y * y + 1e-18) / 2, Math.atan2(y, x), (periods * length) / TAU];
  return [strands * u + spin * angle, strands * angle - spin * u];
}

function sum(x, y, settings, length, poles) {
  const total = [0, 0];
  for (const pole of poles) {
    const [u, angle] = twist(x - pole.at[0], y - pole.at[1], pole.periods, pole.strands, length);
    total[0] += u;
    total[1] += angle;
  }
  return total;
}

export const FAMILIES = {
  EscherConformal(x, y, { periods, strands, keep_top }, length) {
    const [u, angle] = twist(x, y, periods, strands, length);
    const [top, turned] = twist(0, -TOP, periods, strands, length);
    return keep_top ? [u + Math.log(TOP) - top, angle - TAU / 4 - turned] : [u, angle];
  },
  EscherSquare(x, y, { periods, strands }, length) {
    const radius = Math.max(Math.abs(x), Math.abs(y), 1e-9);
    const turns = (y < x ? (x + y) / radius - 1 : 3 - (x + y) / radius) / 8;
    return [strands * Math.log(radius) + periods * length * turns, TAU * strands * turns];
  },
  EscherRimrings(x, y, { periods, strands, crowding, rim }, length) {
    const [u, angle] = twist(x, y, periods, strands, length);
    const radius = Math.min(Math.hypot(x, y), rim - 1e-3);
    return [u + (crowding * radius) / (rim - radius), angle];
  },
  EscherMobius: sum,
  EscherPoles: sum,
};

/** Each pole's place and twist, and `moved(x, y)`: the widget values that put it elsewhere. */
export function polesOf(type, settings) {
  const { periods, strands } = settings;
  if (type === "EscherMobius") {
    return [["a", 1], ["b", -1]].map(([name, sign]) => ({
      x: settings[`${name}_x`], y: settings[`${name}_y`], periods: sign * periods, strands: sign * strands,
      moved: (x, y) => ({ [`${name}_x`]: x, [`${name}_y`]: y }),
    }));
  }
  const lines = String(settings.poles ?? "").split("\n");
  return lines.flatMap((line, index) => {
    const [x, y, ...own] = line.replaceAll("\u2212", "-").split(/[\s,;]+/).filter(Boolean).map(Number);
    if (![x, y, ...own].every(Number.isFinite)) return [];
    const moved = (...place) => ({ poles: lines.with(index, [...place, ...own].join(", ")).join("\n") });
    return [{ x, y, periods: own[0] ?? periods, strands: own[1] ?? strands, moved }];
  });
}

/** The twist of an ImageData, at a size of {width, height}. */
export function twisted(type, settings, source, size) {
  const { center_x: across, center_y: down } = settings;
  const inPlane = (x, y) => [(x - across) * size.width, (y - down) * size.height].map((v) => (2 * v) / Math.min(size.width, size.height));
  const poles = polesOf(type, settings).map((pole) => ({ ...pole, at: inPlane(pole.x, pole.y) }));
  const { width, height } = source;
  const [cx, cy, unit, length] = [across * width, down * height, Math.min(width, height) / 2, -Math.log(settings.inset_scale)];
  const out = new ImageData(size.width, size.height);
  const [from, to] = [source, out].map(({ data }) => new Uint32Array(data.buffer));
  for (let i = 0; i < to.length; i++) {
    const [x, y] = inPlane(((i % out.width) + 0.5) / out.width, (Math.floor(i / out.width) + 0.5) / out.height);
    const [u, turned] = FAMILIES[type](x, y, settings, length, poles);
    const angle = turned - (settings.rotation * Math.PI) / 180;
    const [c, s] = [Math.cos(angle), Math.sin(angle)];
    const edge = 1 / Math.max(-c / cx, c / (width - cx), -s / cy, s / (height - cy));
    const depth = (Math.log((edge / unit) * settings.zoom) - u) / length;
    const radius = edge * Math.exp((Math.floor(depth) - depth) * length);
    to[i] = from[Math.min(Math.floor(cy + radius * s), height - 1) * width + Math.min(Math.floor(cx + radius * c), width - 1)];
  }
  return out;
}
