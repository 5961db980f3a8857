# What a config's `model` needs for oriented boxes. Its pipeline also needs LoadOrientedAnnotations.
oriented_model = dict(
    bbox_head=dict(type="OrientedHead", loss_bbox=dict(loss_weight=2.5), overlap_weight=12, shape_weight=1),
    # Two guesses at one thin object overlap less than upright boxes would, and neighbours hardly overlap at all.
    test_cfg=dict(nms=dict(iou_threshold=0.4), vote_iou=0.5),
)
