"""The track command: from videos to a box table, with its review page."""

from objectplay.core.console import say
from objectplay.core.errors import UserError
from objectplay.core.files import fingerprint
from objectplay.core.locations import Location
from objectplay.core.parallel import Pool
from objectplay.jobs.build import scan
from objectplay.jobs.track import track
from objectplay.params import Params
from objectplay.pipeline.tracking.box_table import write_box_table
from objectplay.stages import PAGE
from objectplay.workspace.outputs import lock_output


def track_to_table(params: Params, out: Location, pool: Pool) -> None:
    """It replaces only a table that it wrote, and that has not been edited since."""
    if out.is_dir() or out.name == PAGE.name:
        raise UserError(f"--out {out} must name the box table to write, such as boxes.csv.")
    if out.resolve() in [path.resolve() for path in params.data.boxes]:
        raise UserError(f"{out} is one of the box files to read. Give --out another name.")
    with lock_output(out.parent, out) as output:
        written = output.cache("written", "1")

        def refuse_to_replace() -> None:
            output.reserve([PAGE.name])
            if out.exists() and not (written / fingerprint(out)).exists():
                raise UserError(
                    f"{out} is in the way: `track` did not write it, or it has been edited since. Move it, "
                    "or give --out another name. To track from its boxes, give it with --boxes."
                )

        refuse_to_replace()
        page, table = output.staging / PAGE.name, output.staging / out.name
        write_box_table(track(params, scan(params, output, pool), page, output, pool), table)
        refuse_to_replace()
        (written / fingerprint(table)).touch()
        output.publish(replacing=out.name)
    say(f"Wrote {out}. To review its boxes, open {out.with_name(PAGE.name)}.")
