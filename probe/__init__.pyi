# The public names. Type checkers read this list, and so does lazy_loader when the package loads.
from .analyses.attention.attention import attention as attention
from .analyses.attention.result import Attention as Attention
from .analyses.circuits.circuit import circuit as circuit
from .analyses.circuits.result import Circuits as Circuits
from .analyses.components.circuit import Circuit as Circuit, load_circuit as load_circuit
from .analyses.components.direction import Direction as Direction, load_direction as load_direction
from .analyses.directions.fit_direction import fit_direction as fit_direction
from .analyses.directions.result import Directions as Directions
from .analyses.erasure.erase import erase as erase
from .analyses.erasure.result import Erasure as Erasure
from .analyses.faithfulness.faithfulness import faithfulness as faithfulness
from .analyses.faithfulness.result import Faithfulness as Faithfulness
from .analyses.interchange.interchange import interchange as interchange
from .analyses.interchange.result import Interchange as Interchange
from .analyses.knockouts.knockout import knockout as knockout
from .analyses.knockouts.result import Knockouts as Knockouts
from .analyses.lens.lens import lens as lens
from .analyses.lens.result import Lens as Lens
from .analyses.patching.overlap import Overlap as Overlap
from .analyses.patching.patch import patch as patch
from .analyses.patching.result import Effects as Effects
from .analyses.paths.path import patch_path as patch_path
from .analyses.paths.result import PathEffects as PathEffects
from .analyses.probing.regression.result import Regression as Regression
from .analyses.probing.result import Probes as Probes, Usage as Usage
from .analyses.probing.surface import surface_baseline as surface_baseline
from .analyses.probing.sweep import sweep as sweep
from .analyses.scoring.comparison import Comparison as Comparison, compare as compare
from .analyses.scoring.data_check import check as check
from .analyses.scoring.items.result import (
    FactorEffects as FactorEffects,
    Surprisals as Surprisals,
)
from .analyses.scoring.length_bias import LengthBias as LengthBias
from .analyses.scoring.result import Scores as Scores
from .analyses.scoring.score import score as score
from .analyses.scoring.unigrams import (
    Unigrams as Unigrams,
    count_unigrams as count_unigrams,
    load_unigrams as load_unigrams,
)
from .analyses.transfer.result import Transfer as Transfer
from .analyses.transfer.transfer import transfer as transfer
from .borrowed.models import Model as Model, load_model as load_model
from .borrowed.pairs import (
    Items as Items,
    Pair as Pair,
    PairprobeError as PairprobeError,
    PairprobeWarning as PairprobeWarning,
    Region as Region,
    Suite as Suite,
    generate as generate,
    load_suite as load_suite,
)
from .borrowed.stores import (
    ActivationStore as ActivationStore,
    list_stores as list_stores,
    open_activations as open_activations,
    prune_stores as prune_stores,
)
from .reporting.export import export as export
from .training.result import Training as Training
from .training.train import train as train
from .workflows.curves.curves import curves as curves
from .workflows.curves.result import Curves as Curves, open_curves as open_curves
from .workflows.grids.grid import grid as grid
from .workflows.grids.result import Grid as Grid, open_grid as open_grid
from .workflows.result import Study as Study, open_run as open_run
from .workflows.study import study as study
from .workflows.validation import (
    Agreement as Agreement,
    agreement as agreement,
    write_sheets as write_sheets,
)

__all__: list[str]
