"""The Jinja templates in slurm_templates/, and a site's replacements for them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import jinja2

from hpcprof.errors import HpcprofError

_PACKAGE = Path(__file__).parent.parent


def fill(name: str, folders: Sequence[Path], **values: object) -> str:
    """The first template of this name in ``folders``, or else hpcprof's own, filled in."""
    for folder in folders:
        if not folder.is_dir():
            raise HpcprofError(f"the templates folder {folder} does not exist. Check the path.")
    # A wheel has them inside the package, and a checkout beside it.
    own = jinja2.FileSystemLoader([p / "slurm_templates" for p in (_PACKAGE, _PACKAGE.parent)])
    site = jinja2.FileSystemLoader(folders, encoding="utf-8-sig")
    loaders = [site, own, jinja2.PrefixLoader({"hpcprof": own})]
    # No autoescape: the output is shell, and every value arrives quoted for it.
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        # Jinja's usual comment mark, {#, also occurs in bash's ${#array[@]}.
        comment_start_string="{##",
        comment_end_string="##}",
    )
    try:
        return environment.get_template(name).render(values)
    except jinja2.TemplateSyntaxError as error:
        raise HpcprofError(f"{error.filename}, line {error.lineno}: {error.message}") from None
    except (jinja2.TemplateError, RecursionError, UnicodeError) as error:
        raise HpcprofError(
            f"the template {name} failed ({type(error).__name__}: {error}). "
            "docs/jobs.md lists what a template can use."
        ) from None
