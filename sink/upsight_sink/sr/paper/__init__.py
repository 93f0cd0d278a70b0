"""The `paper` method: two published algorithms that need no trained weights.

Yue, Wang, Liang, Jiao and Xu, "Joint prior learning for visual sensor network noisy image
super-resolution", Sensors 16(3), 2016: `jpisr`, with `groups`, `pca`, `gaussian_process` and `filtering`.

Zhou, Wang, Zhang, Du, Liu and Li, "Manifold learning based super resolution for mixed-resolution
multi-view video in visual internet of things", AICON 2019: `zhou`, with `rendering`, `synthesis`,
`neighbours` and `compensation`.

Equations are cited as "Yue eq. 7" and "Zhou eq. 2". Images are float32 planes in 8-bit grey levels.

Both work on luma. Settings that the papers leave open were tuned on crops of Yang et al.'s 91 images and on
Middlebury's 2005 scenes, not on any test image.
"""
