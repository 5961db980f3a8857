Collections:
  - Name: SOAR
    Metadata:
      Architecture: [GELAN, PGI, Vision Mamba, Sliced Inference]
    README: docs/papers.md

Models:
  - Name: soar_t
    In Collection: SOAR
    Config: configs/soar/soar_t.py
  - Name: vim_t
    In Collection: SOAR
    Config: configs/soar/vim_t.py
  - Name: vim_t_classifier
    In Collection: SOAR
    Config: configs/soar/vim_t_classifier.py
  - Name: yolov9_c
    In Collection: SOAR
    Config: configs/soar/yolov9_c.py
  - Name: yolov9_s
    In Collection: SOAR
    Config: configs/soar/yolov9_s.py
  - Name: yolov9_t
    In Collection: SOAR
    Config: configs/soar/yolov9_t.py
  - Name: soar_t_dota
    In Collection: SOAR
    Config: configs/soar/dota/soar_t_dota.py
  - Name: vim_t_dota
    In Collection: SOAR
    Config: configs/soar/dota/vim_t_dota.py
  - Name: yolov9_c_dota
    In Collection: SOAR
    Config: configs/soar/dota/yolov9_c_dota.py
  - Name: yolov9_s_dota
    In Collection: SOAR
    Config: configs/soar/dota/yolov9_s_dota.py
  - Name: yolov9_t_dota
    In Collection: SOAR
    Config: configs/soar/dota/yolov9_t_dota.py
  - Name: soar_t_obb
    In Collection: SOAR
    Config: configs/soar/soar_t_obb.py
  - Name: soar_t_dota_obb
    In Collection: SOAR
    Config: configs/soar/dota/soar_t_dota_obb.py
